"""A mypy plugin that types `.r2` on frames, groupbys and polars expressions.

In pyproject.toml:

    [tool.mypy]
    plugins = ["r2frame.mypy"]
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from mypy.nodes import MDEF, MypyFile, SymbolTableNode, TypeInfo, Var
from mypy.plugin import AttributeContext, ClassDefContext, Plugin
from mypy.types import AnyType, Instance, Type, TypeOfAny

_PANDAS, _POLARS = "pandas.core.frame.DataFrame", "polars.dataframe.frame.DataFrame"
_PLAIN, _GROUPED = "r2frame._api.accessor.R2", "r2frame._api.accessor.GroupedR2"
# Each host class, its accessor, and the accessor's type argument if that is not the host.
_HOSTS = {
    _PANDAS: (_PLAIN, None),
    _POLARS: (_PLAIN, None),
    "polars.lazyframe.frame.LazyFrame": (_PLAIN, None),
    "dask.dataframe.dask_expr._collection.DataFrame": (_PLAIN, None),
    "pandas.core.groupby.generic.DataFrameGroupBy": (_GROUPED, _PANDAS),
    "polars.dataframe.group_by.GroupBy": (_GROUPED, _POLARS),
    "polars.expr.expr.Expr": ("r2frame._api.expression.R2Expr", "polars.expr.expr.Expr"),
}
_IMPORT_PRIORITY = 10


def _declare(context: ClassDefContext) -> None:
    info = context.cls.info
    attribute = Var("r2", AnyType(TypeOfAny.special_form))
    attribute.info, attribute._fullname = info, f"{info.fullname}.r2"
    info.names["r2"] = SymbolTableNode(MDEF, attribute, plugin_generated=True)


class _AccessorPlugin(Plugin):
    def get_additional_deps(self, file: MypyFile) -> list[tuple[int, str, int]]:
        """A module may use `.r2` without importing r2frame. Libraries would form a cycle."""
        installed = {"site-packages", "dist-packages"} & set(Path(file.path).parts)
        if installed or file.is_stub or file.fullname.partition(".")[0] == "r2frame":
            return []
        return [(_IMPORT_PRIORITY, "r2frame._api", -1)]

    def get_customize_class_mro_hook(
        self, fullname: str
    ) -> Callable[[ClassDefContext], None] | None:
        return _declare if fullname in _HOSTS else None

    def get_attribute_hook(self, fullname: str) -> Callable[[AttributeContext], Type] | None:
        host, _, name = fullname.rpartition(".")
        return partial(self._accessor, *_HOSTS[host]) if name == "r2" and host in _HOSTS else None

    def _instance(self, name: str, *arguments: Type) -> Type:
        found = self.lookup_fully_qualified(name)
        if found is None or not isinstance(found.node, TypeInfo):
            return AnyType(TypeOfAny.special_form)
        return Instance(found.node, arguments)

    def _accessor(self, accessor: str, frame: str | None, context: AttributeContext) -> Type:
        if context.is_lvalue:  # a pandas column named r2
            return context.default_attr_type
        return self._instance(accessor, self._instance(frame) if frame else context.type)


def plugin(version: str) -> type[Plugin]:
    """The entry point that mypy calls."""
    return _AccessorPlugin
