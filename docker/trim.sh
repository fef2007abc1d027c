#!/bin/sh
# Removes from an image's packages what nothing loads, and compiles the rest, as a read-only root cannot keep bytecode.
set -eu
cd "$VIRTUAL_ENV"/lib/python3*/site-packages
rm -f onnxruntime/capi/libonnxruntime.so* # For C programs. The Python module has its own copy.
rm -rf torch/test onnx/backend/test/data
find numpy scipy sklearn sympy networkx matplotlib -type d -name tests -prune -exec rm -rf {} + 2>/dev/null || true
# Of 400 AWS services: S3, and those that give out credentials.
find botocore/data -mindepth 1 -maxdepth 1 -type d ! -name s3 ! -name sts ! -name 'sso*' ! -name signin -exec rm -rf {} +
# A few files that PyTorch ships are for a newer Python, and do not compile.
"$VIRTUAL_ENV/bin/python" -m compileall -qq -j0 . || true
# Numba's loops too. NUMBA_CPU_NAME makes them fit any processor, and a process copies this folder to NUMBA_CACHE_DIR.
NUMBA_CACHE_DIR="$VIRTUAL_ENV/numba-cache" "$VIRTUAL_ENV/bin/python" -c "from nownext_core.recommend.warm_up import warm_up; warm_up()"
chmod -R a+rX "$VIRTUAL_ENV/numba-cache"
