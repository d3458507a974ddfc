"""Generates src/contractbus/_generated.py from the JSON Schemas of the watch's replies.

Those schemas repeat each object in place and name none. This gives each a name, and datamodel-code-generator
does the rest.
"""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

Schema = dict[str, Any]

ROOT = Path(__file__).parent.parent
SCHEMAS = ROOT / "../../docs/schemas"
OUTPUT = ROOT / "src/contractbus/_generated.py"
PROGRAMS = Path(sys.executable).parent

# The whole records of each topic, in the order of its schema.
RECORDS = {
    "events": ["EventRecord"],
    "contracts": ["ContractRecord"],
    "workers": ["WorkerRecord"],
    "engines": ["VllmRecord", "MooncakeRecord"],
    "cache": ["CacheIndexRecord", "CacheBackendRecord", "CacheTenantRecord"],
}

# The name of the object under `Class.field`, or under a field of that name anywhere. A list names each alternative.
NAMES: dict[str, str | list[str]] = {
    "metadata": "ObjectMeta",
    "ownerReferences": "OwnerReference",
    "conditions": "Condition",
    **dict.fromkeys(["contractRef", "recipientRef", "r2Start"], "LocalRef"),
    **dict.fromkeys(["inReplyTo", "record", "ContractEventStatus.event", "accept", "receipt"], "StrongRef"),
    "EventRecord.event": "ContractEvent",
    "ContractEvent.spec": "ContractEventSpec",
    "ContractEvent.status": "ContractEventStatus",
    "ContractEventStatus.submit": "SubmitStatus",
    "contract": "ComputeContract",
    "ComputeContract.spec": "ComputeContractSpec",
    "ComputeContract.status": "ComputeContractStatus",
    "ComputeContractSpec.tunnels": "Tunnel",
    "ComputeContractStatus.contract": "ContractProgress",
    "ContractProgress.winner": "Winner",
    "WorkerRecord.worker": "Worker",
    "Worker.endpoints": "WorkerEndpoint",
    "Worker.models": "WorkerModel",
    "Worker.eventChannels": "EventChannel",
    "Worker.eventSources": "EventSource",
    "EventChannel.transport": "EventTransport",
    "VllmRecord.engine": "VllmEngine",
    "VllmEngine.mooncake": ["ResolvedSegment", "UnresolvedSegment"],
    "MooncakeRecord.engine": "MooncakeMaster",
    "CacheIndexRecord.object": "CacheIndex",
    "CacheIndex.status": "CacheIndexStatus",
    "CacheIndexStatus.prefixes": "CachePrefixes",
    "CachePrefixes.summary": "PrefixSummary",
    "CacheIndexStatus.replicas": "CacheReplica",
    "CacheIndexStatus.tenants": "CacheTenantUsage",
    "CacheBackendRecord.object": "CacheBackend",
    "CacheBackend.spec": "CacheBackendSpec",
    "CacheBackend.status": "CacheBackendStatus",
    "CacheBackendSpec.engineSelector": "EngineSelector",
    "CacheBackendStatus.indexParticipation": "IndexParticipation",
    "CacheTenantRecord.object": "CacheTenant",
    "CacheTenant.spec": "CacheTenantSpec",
    "CacheTenant.status": "CacheTenantStatus",
    "CacheTenantSpec.quota": "CacheQuota",
}

# What is left of their objects in a truncated record still fits these topics' types.
FIT_WHEN_TRUNCATED = {"events", "contracts", "cache"}

# The bus has checked these, so the types need not repeat them.
CONSTRAINTS = {"minimum", "maximum", "pattern", "propertyNames", "format"}

OPTIONS = """
    --input-file-type jsonschema --output-model-type pydantic_v2.BaseModel --target-python-version 3.11
    --base-class contractbus._model.Model --skip-root-model --snake-case-field --use-annotated --field-constraints
    --enum-field-as-literal all --use-schema-description --use-field-description --use-single-line-docstring
    --use-standard-collections --use-union-operator --strict-nullable --formatters builtin --disable-warnings
""".split()  # noqa: SIM905
HEADER = "# Generated from docs/schemas by ./generate. Do not edit.\n# ruff: noqa: E501"


def reply_schema(name: str) -> Schema:
    return json.loads((SCHEMAS / f"{name}-reply.json").read_text("utf-8"))["anyOf"][0]


def forms_of(topic: str) -> tuple[list[Schema], list[Schema]]:
    """Gives the schemas of a topic's whole records, and those of its gones."""
    forms = reply_schema(f"watch-{topic}")["properties"]["changes"]["items"]["anyOf"]

    def having(gone: bool) -> list[Schema]:
        untruncated = (form for form in forms if not form["properties"]["truncated"]["const"])
        return [form for form in untruncated if form["properties"]["gone"]["const"] is gone]

    return having(gone=False), having(gone=True)


class Definitions(dict[str, Schema]):
    def add(self, name: str, schema: Schema, base: str | None = None) -> Schema:
        inherited = self[base]["properties"] if base else {}
        own = {field: value for field, value in schema["properties"].items() if field not in inherited}
        definition: Schema = {
            "type": "object",
            "properties": {field: self.named(value, name, field) for field, value in own.items()},
            "required": [field for field in schema.get("required", []) if field in own],
        }
        if base:
            definition = {"allOf": [{"$ref": f"#/definitions/{base}"}, definition]}
        if self.setdefault(name, definition) != definition:
            sys.exit(f"two different objects are named {name}: tell them apart in {__file__}")
        return {"$ref": f"#/definitions/{name}"}

    def named(self, schema: Schema, owner: str, field: str, index: int = 0) -> Schema:
        """Replaces each object in the schema of a field with a reference to its name."""
        if "properties" in schema:
            name = NAMES.get(f"{owner}.{field}") or NAMES.get(field)
            if name is None:
                sys.exit(f"the object {owner}.{field} needs a name in {__file__}")
            about = {key: schema[key] for key in ["description"] if key in schema}
            return self.add(name if isinstance(name, str) else name[index], schema) | about
        schema = {key: value for key, value in schema.items() if key not in CONSTRAINTS}
        for key in schema.keys() & {"anyOf", "oneOf"}:
            schema[key] = [self.named(one, owner, field, at) for at, one in enumerate(schema[key])]
        if "items" in schema:
            schema["items"] = self.named(schema["items"], owner, field)
        if schema.get("type") == "number":
            schema["type"] = "integer" if field == "generation" else ["integer", "number"]
        return schema


def definitions() -> Definitions:
    result = Definitions()
    gones = [gone for topic in RECORDS for gone in forms_of(topic)[1]]
    [contract], [declared] = forms_of("contracts")[0], forms_of("declared")[0]
    shared = [field for field in contract["properties"] if field not in {"gone", "truncated", "contract"}]
    # A group's records have no version, and a gone that the client makes after a replay has no digest either.
    required = [field for field in shared if field in contract["required"] and field not in {"version", "digest"}]
    result.add(
        "Record", {"properties": {field: contract["properties"][field] for field in shared}, "required": required}
    )
    result["Record"]["description"] = "What every change has, whatever its topic."

    for topic, names in RECORDS.items():
        for name, whole in zip(names, forms_of(topic)[0], strict=True):
            whole["properties"]["truncated"]["default"] = False
            if topic in FIT_WHEN_TRUNCATED:
                about = "The record was too large, so its objects have only their identity."
                whole["properties"]["truncated"] = {"type": "boolean", "default": False, "description": about}
            result.add(name, whole, "Record")
            result[name]["description"] = f"A record of the topic `{topic}`."

    fields = {field: schema for gone in gones for field, schema in gone["properties"].items()}
    fields["truncated"] = {"type": "boolean", "const": False, "default": False}
    fields["unmatched"] = {"type": "boolean", "default": False}
    fields["kind"] = {"type": "string"}
    result.add("Gone", {"properties": fields, "required": ["gone"]}, "Record")
    result["Gone"]["description"] = (
        "A record was deleted. With `moved_to` or `unmatched`, it has only left the filters."
    )
    result.add("KubernetesObject", declared["properties"]["object"])
    result.add("TopicInfo", reply_schema("topics")["properties"]["topics"]["items"])
    return result


def run(program: str, *arguments: str, text: str) -> str:
    command = [PROGRAMS / program, *arguments]
    return subprocess.run(command, input=text, stdout=subprocess.PIPE, encoding="utf-8", check=True, cwd=ROOT).stdout


def main() -> None:
    document = json.dumps({"$schema": "http://json-schema.org/draft-07/schema#", "definitions": definitions()})
    code = run("datamodel-codegen", *OPTIONS, "--custom-file-header", HEADER, text=document)
    code = run("ruff", "check", "--fix-only", "--quiet", "--stdin-filename", str(OUTPUT), text=code)
    code = run("ruff", "format", "--stdin-filename", str(OUTPUT), text=code)
    if sys.argv[1:] == []:
        OUTPUT.write_text(code, "utf-8")
    elif sys.argv[1:] != ["--check"]:
        sys.exit("usage: generate [--check]")
    elif OUTPUT.read_text("utf-8") != code:
        sys.exit("the record types are out of date with docs/schemas: run clients/python/generate")


if __name__ == "__main__":
    main()
