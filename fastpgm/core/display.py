"""Showing a model's structure in Jupyter."""

from typing import Any


class Drawn:
    """Makes a notebook draw the object. List it before `Model` among the bases."""

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        if not getattr(self, "__sklearn_is_fitted__", lambda: True)():
            return super()._repr_mimebundle_(**options)  # type: ignore[misc]
        from fastpgm.plotting._notebook import picture

        return {"text/plain": repr(self), "image/png": picture(self)}

    def _repr_html_(self) -> str | None:
        # A notebook prefers HTML to a picture, so scikit-learn's must give way once there is one.
        if getattr(self, "__sklearn_is_fitted__", lambda: True)():
            return None
        return self._repr_mimebundle_().get("text/html")
