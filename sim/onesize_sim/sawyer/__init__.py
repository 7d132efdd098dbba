"""The Meta-World tasks of the bi-hemispheric paper, on the `metaworld` package."""
