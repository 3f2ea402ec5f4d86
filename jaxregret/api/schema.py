"""The JSON Schema of an input file. It stands apart, so that reading a table needs no Pydantic."""

from jaxregret.files.schema import input_schema as input_schema
