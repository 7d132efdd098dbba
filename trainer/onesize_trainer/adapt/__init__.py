"""`onesize adapt`: a specialist for one balancer or a new task, trained under the blind generalist."""
