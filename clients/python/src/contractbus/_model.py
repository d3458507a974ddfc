from pydantic import BaseModel, ConfigDict


class Model(BaseModel):
    """Fields have snake_case names, and dump under those of the wire. Unknown ones are kept in `model_extra`."""

    model_config = ConfigDict(
        extra="allow",
        validate_by_name=True,
        serialize_by_alias=True,
        defer_build=True,
        hide_input_in_errors=True,
    )
