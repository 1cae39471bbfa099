"""`python -m ndres`. Each command is a module with `add_arguments` and `run`."""

import argparse
import sys
from collections.abc import Sequence

import ndres as nd
from ndres._cli import bench, demo, gpu, info, tune
from ndres._cli.output import CommandError


def main(argv: Sequence[str] | None = None) -> int:
    """Returns 0, or 1 after a wrong result, or 2 if the command could not run."""
    parser = argparse.ArgumentParser(prog="python -m ndres", description=nd.__doc__)
    commands = parser.add_subparsers(required=True, dest="command")
    modules = {"info": info, "demo": demo, "bench": bench, "tune": tune, "gpu": gpu}
    for name, module in modules.items():
        description = module.__doc__ or ""
        command = commands.add_parser(
            name, help=description.partition("\n")[0], description=description
        )
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    options = parser.parse_args(argv)
    try:
        return 0 if options.run(options) else 1
    except (CommandError, nd.DeviceError, MemoryError) as error:
        print(f"ndres {options.command}: {error}", file=sys.stderr)
        return 2
