"""The few kinds of panel, variable and layout that the dashboards are made of."""

from collections.abc import Mapping, Sequence
from itertools import count
from string import ascii_uppercase

from grafana_foundation_sdk.builders import common, dashboard, prometheus, stat, table, timeseries
from grafana_foundation_sdk.models import common as styles
from grafana_foundation_sdk.models import dashboard as models
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

Panel = timeseries.Panel | stat.Panel | table.Panel
_SOURCE = models.DataSourceRef(type_val="prometheus", uid="${datasource}")
_TAG = "replayforge"


def time_series_panel(
    title: str,
    description: str,
    queries: Mapping[str, str],  # by legend
    unit: str = "short",
    is_logarithmic: bool = False,
) -> timeseries.Panel:
    legend = common.VizLegendOptions().show_legend(True).placement(styles.LegendPlacement.BOTTOM)
    panel = timeseries.Panel().title(title).description(description).unit(unit).legend(legend)
    for ref_id, (label, expression) in zip(ascii_uppercase, queries.items(), strict=False):
        panel.with_target(_query(expression, ref_id).legend_format(label).range())
    if is_logarithmic:
        scale = common.ScaleDistributionConfig().type(styles.ScaleDistribution.LOG).log(10)
        panel.scale_distribution(scale)
    if unit == "percentunit":
        panel.min(0).max(1)
    return panel.span(8).height(8)


def stat_panel(title: str, description: str, expression: str, unit: str = "short") -> stat.Panel:
    plain = dashboard.FieldColor().mode(models.FieldColorModeId.FIXED).fixed_color("text")
    panel = stat.Panel().title(title).description(description).unit(unit).color_scheme(plain)
    panel.reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
    return panel.with_target(_query(expression).range()).span(6).height(4)


def table_panel(
    title: str, description: str, expression: str, value: str, unit: str
) -> table.Panel:
    """A row for each series, whose experiment links to its own dashboard."""
    columns = {"excludeByName": {"Time": True}, "renameByName": {"Value": value}}
    link = {
        "title": "Show this experiment",
        "url": f"/d/{_TAG}-experiment?var-experiment=${{__value.raw}}"
        "&${datasource:queryparam}&${__url_time_range}",
    }
    return (
        table.Panel()
        .title(title)
        .description(description)
        .with_target(_query(expression).instant().format(PromQueryFormat.TABLE))
        .with_transformation(models.DataTransformerConfig(id_val="organize", options=columns))
        .override_by_name("experiment", [models.DynamicConfigValue(id_val="links", value=[link])])
        .override_by_name(value, [models.DynamicConfigValue(id_val="unit", value=unit)])
        .filterable(True)
        .span(12)
        .height(8)
    )


def variable(name: str, query: str) -> dashboard.QueryVariable:
    return (
        dashboard.QueryVariable(name)
        .label(name.capitalize())
        .datasource(_SOURCE)
        .query(query)
        .refresh(models.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(models.VariableSort.ALPHABETICAL_ASC)
    )


def build_dashboard(
    name: str, variables: Sequence[dashboard.QueryVariable], rows: Mapping[str, Sequence[Panel]]
) -> models.Dashboard:
    others = dashboard.DashboardLink("Replayforge").type(models.DashboardLinkType.DASHBOARDS)
    source = dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus")
    builder = (
        dashboard.Dashboard(f"Replayforge: {name}")
        .uid(f"{_TAG}-{name}")
        .tags([_TAG])
        .time("now-1h", "now")
        .refresh("30s")
        .tooltip(models.DashboardCursorSync.CROSSHAIR)
        .link(others.tags([_TAG]).keep_time(True))
        .variables([source, *variables])
    )
    ids = count(1)
    for title, panels in rows.items():
        builder.with_row(dashboard.Row(title).id(next(ids)))
        for panel in panels:
            builder.with_panel(panel.id(next(ids)).datasource(_SOURCE))
    return builder.build()


def _query(expression: str, ref_id: str = "A") -> prometheus.Dataquery:
    return prometheus.Dataquery().datasource(_SOURCE).ref_id(ref_id).expr(expression)
