"""`facekp infer`, straight from a checkout."""

import sys
from pathlib import Path

if __name__ == "__main__":
    sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
    from paddle_facekp.cli import main

    main(["infer", *sys.argv[1:]])
