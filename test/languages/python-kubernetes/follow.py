"""Lists and then watches, as users of the Kubernetes client do, and prints a line of JSON for each change.

follow.py custom|dynamic SERVER RESOURCE NAMESPACE LABEL-SELECTOR
"""

import json
import sys
import time

from kubernetes import client, dynamic, watch
from urllib3.exceptions import HTTPError

way, server, resource, namespace, selector = sys.argv[1:]
api = client.ApiClient(client.Configuration(host=server))
scope = {"namespace": namespace, "label_selector": selector}


def custom():
    read = client.CustomObjectsApi(api).list_namespaced_custom_object
    asked = {"group": "contractbus", "version": "v1", "plural": resource, **scope}
    return lambda: read(**asked), lambda version: watch.Watch().stream(read, resource_version=version, **asked)


def discovered():
    records = dynamic.DynamicClient(api).resources.get(api_version="contractbus/v1", name=resource)
    return lambda: records.get(**scope).to_dict(), lambda version: records.watch(resource_version=version, **scope)


def report(kind, record=None):
    print(json.dumps({"type": kind, "object": record}), flush=True)


def apply(kind, record):
    held[record["metadata"]["name"]] = record
    if kind == "DELETED":
        del held[record["metadata"]["name"]]
    report(kind, record)


def replace(records):
    listed = {record["metadata"]["name"]: record for record in records}
    for name in held.keys() - listed.keys():
        apply("DELETED", held[name])
    for name, record in listed.items():
        if held.get(name) != record:
            apply("MODIFIED" if name in held else "ADDED", record)


list_all, watch_from = {"custom": custom, "dynamic": discovered}[way]()
held = {}
while True:
    try:
        listing = list_all()
        replace(listing["items"])
        report("SYNCED")
        for event in watch_from(listing["metadata"]["resourceVersion"]):
            apply(event["type"], event["raw_object"])
    except (HTTPError, client.ApiException) as error:
        print(error, file=sys.stderr)
        time.sleep(0.2)
