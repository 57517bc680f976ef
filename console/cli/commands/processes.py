import click

from console.cli.root import loopcourt, port_option
from console.processes import THREADS, serving

THREADS_HELP = "Runs to work at once. When all are busy, a quarter more may start for loops that have none working."
threads_option = click.option(
    "--threads", type=click.IntRange(1, 256), default=THREADS, show_default=True, help=THREADS_HELP
)


@loopcourt.command()
@port_option
@threads_option
def serve(port: int, threads: int) -> None:
    """Run pages, worker and scheduler in one process."""
    serving.serve(port, threads=threads)


@loopcourt.command()
@port_option
@click.option("--host", default=serving.LOOPBACK, show_default=True, help="The address to listen on.")
def web(port: int, host: str) -> None:
    """Serve only the pages."""
    serving.web(host, port)


@loopcourt.command()
@threads_option
def worker(threads: int) -> None:
    """Work queued runs."""
    serving.worker(threads)


@loopcourt.command()
def scheduler() -> None:
    """Fire schedules, wake runs and reclaim leases."""
    serving.scheduler()
