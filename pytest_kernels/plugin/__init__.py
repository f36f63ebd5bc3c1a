"""The plugin's hooks. They do and import little until pytest collects a kernel test."""

from __future__ import annotations

from collections.abc import Generator, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from pytest_kernels import cpu_share, garbage_collection
from pytest_kernels.plugin import hookspecs, options
from pytest_kernels.plugin.names import TARGET_FIXTURE, TIERS, VALUES_PASSED
from pytest_kernels.plugin.options import SETTINGS
from pytest_kernels.plugin.output import terminal
from pytest_kernels.plugin.session import RUN, progress

if TYPE_CHECKING:
    from pytest_kernels.device.archs import Target
    from pytest_kernels.plugin.session.run import Run
    from pytest_kernels.runtime.gpu import Gpu


def _run(config: pytest.Config) -> Run:
    """Returns this process's `Run`, which the first call creates."""
    if RUN not in config.stash:
        settings = config.stash[SETTINGS]
        with garbage_collection.importing():
            if settings.local_workers > 1:
                cpu_share.load_numpy(cpu_share.share(settings.local_workers))
            from pytest_kernels.plugin.session.run import Run

        config.stash[RUN] = Run(config, settings)
        if settings.counts or settings.dump:
            from pytest_kernels.plugin.runtest.recorder import Recorder

            config.pluginmanager.register(Recorder(config.stash[RUN]), "kernels-recorder")
        if (settings.shrink or settings.explore) and settings.runs:
            from pytest_kernels.plugin.runtest.shrinking import Shrinking

            config.pluginmanager.register(Shrinking(), "kernels-shrinking")
    return config.stash[RUN]


def pytest_addhooks(pluginmanager: pytest.PytestPluginManager) -> None:
    pluginmanager.add_hookspecs(hookspecs)


def pytest_addoption(parser: pytest.Parser) -> None:
    options.add_options(parser)


def pytest_configure(config: pytest.Config) -> None:
    settings = config.stash[SETTINGS] = options.read_settings(config)
    for tier, description in TIERS.items():
        config.addinivalue_line("markers", f"{tier}: {description}")
    config.addinivalue_line("markers", "kernel(**axes): a case's axis values, as written in its id")
    # Listing spec files in `python_files` makes pytest collect each one once, and rewrite the
    # asserts of its `test_*` functions.
    for pattern in config.getini("kernel_files"):
        config.addinivalue_line("python_files", pattern)
    config.pluginmanager.register(terminal.Terminal(config), "kernels-terminal")
    if not hasattr(config, "workerinput"):
        config.pluginmanager.register(progress.Relay(config), progress.NAME)
    if settings.build_only:
        from pytest_kernels.plugin.runtest.build_only import BuildOnly

        config.pluginmanager.register(BuildOnly(), "kernels-build-only")
    if settings.reports and not hasattr(config, "workerinput"):
        from pytest_kernels.plugin.output.reporter import Reporter

        config.pluginmanager.register(Reporter(settings), "kernels-reporter")
    if settings.coverage and settings.runs:
        from pytest_kernels.plugin.output.coverage import CoverageReporter

        config.pluginmanager.register(CoverageReporter(config, settings.coverage), "kernels-cov")


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node: Any) -> None:
    options.count_local_workers(node)
    options.forget_discovery(
        node.config, node.config.stash[SETTINGS], node.workerinput["testrunuid"]
    )


def pytest_pycollect_makemodule(
    module_path: Path, parent: pytest.Collector
) -> pytest.Module | None:
    if not options.is_spec_file(module_path, parent.config):
        return None
    _run(parent.config)
    with garbage_collection.importing():
        from pytest_kernels.plugin.collect.spec_files import SpecFile

    return SpecFile.from_parent(parent, path=module_path)


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    # A project may have its own fixture named `gpu`. Only the plugin's requests TARGET_FIXTURE.
    if TARGET_FIXTURE in metafunc.fixturenames:
        from pytest_kernels.plugin.collect import plain_tests

        plain_tests.parametrize(metafunc, _run(metafunc.config))


@pytest.hookimpl(wrapper=True)
def pytest_pycollect_makeitem(collector: pytest.Collector, name: str) -> Generator[None, Any, Any]:
    made = yield
    if name == "__kernels__" and not options.is_spec_file(collector.path, collector.config):
        patterns = " or ".join(collector.config.getini("kernel_files"))
        text = f"this file's specs are not tested, because its name does not match {patterns}"
        collector.warn(pytest.PytestCollectionWarning(text))
    run = collector.config.stash.get(RUN, None)
    finish = run and run.unfinished.pop((collector, name), None)
    return finish(made) if finish else made


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(
    config: pytest.Config, items: list[pytest.Item]
) -> Generator[None, None, None]:
    if config.stash[SETTINGS].shard:
        _run(config)
    collected = list(items) if RUN in config.stash else []
    if collected:
        from pytest_kernels.plugin.collect.programs import expand_programs

        expand_programs(config.stash[RUN], items)
    yield
    if RUN in config.stash:
        from pytest_kernels.plugin.collect.finalize import finalize_collection

        finalize_collection(config.stash[RUN], collected, items)
        config.stash[RUN].limit_thread_pools()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    # This wraps the recorder's hook, so a case is timed and compared before it is skipped.
    __tracebackhide__ = True
    yield
    state = item.config.stash[RUN].current if RUN in item.config.stash else None
    if state and state.unchecked:
        reasons = "; ".join(
            f"the budget for `{name}` was not checked: {why}"
            for name, why in state.unchecked.items()
        )
        raise pytest.skip.Exception(VALUES_PASSED + reasons, _use_item_location=True)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    if call.excinfo is None:
        return (yield)
    from pytest_kernels.plugin.failures import presentation

    return (yield from presentation.make_report(item, call))


@pytest.fixture(name=TARGET_FIXTURE)
def _target(request: pytest.FixtureRequest) -> Target:
    target: Target = getattr(request, "param", _run(request.config).targets[0])
    return target


@pytest.fixture
def gpu(request: pytest.FixtureRequest, _kernel_target: Target) -> Iterator[Gpu]:
    """Builds and launches kernels: `gpu.kernel`, `out`, `inout`, `ctype` and `target`."""
    from pytest_kernels.runtime.gpu import Gpu, Preset

    run = _run(request.config)
    with run.gpu_state(_kernel_target, request.node) as state:
        yield Gpu(state, Preset(request.path.parent), run.open_target(state, request.node))
