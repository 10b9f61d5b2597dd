"""The dashboard's pages, run without a browser."""

from streamlit.testing.v1 import AppTest
from support import ROOT

from segsweep.dashboard.__main__ import ROOT_VARIABLE

RESULT_PAGES = ("sweeps", "robustness", "significance", "search", "images")


def opened(root, name, monkeypatch):
    monkeypatch.setenv(ROOT_VARIABLE, str(root))
    app = (
        AppTest.from_file(str(ROOT / "dashboard/app.py"), default_timeout=120)
        .run()
        .switch_page(f"views/{name}.py")
        .run()
    )
    assert not app.exception and not app.error
    return app


def try_every_choice(app):
    for kind in ("selectbox", "button_group", "radio"):
        for number in range(len(getattr(app.main, kind))):
            if number < len(getattr(app.main, kind)) and not (
                widget := getattr(app.main, kind)[number]
            ).label.startswith(("Metric", "Image")):
                for option in widget.options:
                    getattr(app.main, kind)[number].set_value(type(widget.value or "")(option)).run()
                    assert not app.exception and not app.error, option
