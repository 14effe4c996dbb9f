"""`python -m graphjit`."""

from graphjit.cli.main import main

if __name__ == "__main__":
    main()
