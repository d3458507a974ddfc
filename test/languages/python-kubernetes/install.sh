#!/bin/sh
# Installs the client in node_modules/.cache. A second run is quick, so CI can run it early, beside other work.
set -eu
cd "$(dirname "$0")"
environment=$(cd ../../.. && pwd)/node_modules/.cache/python-kubernetes
[ -x "$environment/bin/pip" ] || python3 -m venv "$environment"
# Compiling the whole client takes longer than the tests do.
"$environment/bin/python" -m pip install --quiet --no-compile -r requirements.txt
