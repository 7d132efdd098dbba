import sys
from pathlib import Path

# The helpers here are imported by name, also by the processes that run the examples.
sys.path.insert(0, str(Path(__file__).parent))
