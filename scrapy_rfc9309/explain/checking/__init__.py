"""What `check` runs on: answers for any number of URLs, with one fetch for each origin."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, NamedTuple, cast

from scrapy_rfc9309.explain import inputs
from scrapy_rfc9309.explain.checking import feed
from scrapy_rfc9309.explain.checking.checker import Agents, FileChecker, LiveChecker
from scrapy_rfc9309.explain.checking.store_view import StoreView
from scrapy_rfc9309.explain.errors import Problem, one_line
from scrapy_rfc9309.explain.project import Project
from scrapy_rfc9309.explain.report.reading import Answer
from scrapy_rfc9309.robots import RobotsTxt
from scrapy_rfc9309.stores.protocol import Store, StoreError

if TYPE_CHECKING:
    from scrapy_rfc9309.explain.live import Live

_SITES_READ_EVERY = 2.0


class Question(NamedTuple):
    url: str  # "" gets no answers, in its turn
    size: int  # the characters that it holds until it is answered
    take: Callable[[list[Answer]], None]


def answer_all(
    project: Project,
    agents: Agents,
    robots: RobotsTxt | None,
    questions: Iterable[Question],
    *,
    pages: bool,
    cached: bool,
) -> None:
    """By `robots` and in order, or else by the sites' own files and as each answer is ready."""
    if robots is not None:
        by_file = FileChecker(project, agents, robots)
        for question in questions:
            question.take(by_file.answers(question.url) if question.url else [])
        return
    from scrapy.utils.asyncio import create_looping_call

    from scrapy_rfc9309.explain import live
    from scrapy_rfc9309.explain.checking.sites import Sites

    async def ask_sites(running: "Live") -> None:
        async def answer(question: Question) -> None:
            question.take(await checker.answers(question.url) if question.url else [])

        def reread_sites() -> None:
            """A long check, too, must heed a block that comes in its course."""
            project.reread_sites()
            running.session.driver.sites_changed()

        create_looping_call(reread_sites).start(_SITES_READ_EVERY, now=False)
        with closing(LiveChecker(project, agents, Sites(running), pages=pages)) as checker:
            await feed.run_all(
                feed.Job(inputs.origin_in(one.url), one.size, partial(answer, one))
                for one in questions
            )

    with _store_if_any(project, needed=cached) as store:
        view = store and StoreView(store, cached=cached)
        live.run(project, ask_sites, cast("Store | None", view))
    if view and view.lost_copies:
        told = f"The files that were fetched are not stored: {one_line(view.lost_copies)}"
        print(told, file=sys.stderr)


@contextmanager
def _store_if_any(project: Project, *, needed: bool) -> Iterator[Store | None]:
    with ExitStack() as stack:
        store = None
        with suppress(Problem, StoreError) if needed else project.doing_without_store():
            store = stack.enter_context(project.store())
        if needed and store is None:
            store = stack.enter_context(project.store(create=True))
        yield store
