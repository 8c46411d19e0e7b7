"""Runs the command as `python -m dasksplit`."""

from dasksplit._cli.commands import main

if __name__ == "__main__":
    main(prog_name="dasksplit")
