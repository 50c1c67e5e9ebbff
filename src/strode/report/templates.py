"""Filling in a page. Whatever is put into one is escaped, so that users' text stays text."""

import jinja2


def render(name: str, **values: object) -> str:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("strode.report", ""), autoescape=True, undefined=jinja2.StrictUndefined
    )
    templates.filters |= {"count": "{:,.0f}".format, "percent": "{:.0%}".format, "short": "{:.4g}".format}
    return templates.get_template(name).render(values)
