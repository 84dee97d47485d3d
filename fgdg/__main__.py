"""`python -m fgdg` is `fgdg`."""

from fgdg.cli import main

if __name__ == "__main__":
    main()
