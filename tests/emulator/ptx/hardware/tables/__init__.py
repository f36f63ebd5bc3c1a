"""Each module here has a list, `FORMS`, whose outputs are in the file of its name in recorded/."""

import importlib
import pkgutil

TABLES = {
    module.name: importlib.import_module(f"{__name__}.{module.name}").FORMS
    for module in pkgutil.iter_modules(__path__)
}
