"""`python -m ivbits`."""

from ivbits.cli import main

if __name__ == "__main__":
    main()
