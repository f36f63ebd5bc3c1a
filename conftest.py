from pathlib import Path

pytest_plugins = ["pytester"]


def pytest_ignore_collect(collection_path, config):
    # The plugin's own tests have no tier, and importing them would cost each worker two seconds.
    selects_one_tier = config.option.markexpr in ("unit", "smoke", "extended")
    return (
        selects_one_tier and Path(__file__).with_name("tests") in collection_path.parents
    ) or None
