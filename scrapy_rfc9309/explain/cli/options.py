"""The options that commands share."""

import click

store_option = click.option(
    "--store",
    metavar="STORE",
    help="A SQLite file, sqlite:///PATH or redis://...  [default: the project's]",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
AGENT_DEFAULT = "[default: the project's, else the one on record, else Scrapy's]"
