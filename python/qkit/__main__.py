"""Makes `python -m qkit` the `qkit` command."""

from qkit._cli import main

raise SystemExit(main())
