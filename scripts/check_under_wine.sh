#!/usr/bin/env bash
# Run check_platform.py on Linux with Python and the wheels for Windows, under Wine.
#
#   scripts/check_under_wine.sh FOLDER [CHECK]...
#
# FOLDER keeps Python, the wheels and Wine's files for the next run. Needs micromamba, and Debian's packages
# wine, wine64 and gcc-mingw-w64-x86-64-win32.
set -euo pipefail

project=$(realpath "$(dirname "$0")/..")
folder=$(realpath --canonicalize-missing "${1:?Name a folder to keep Wine and Python in.}")
shift
export WINEPREFIX=$folder/prefix WINEDEBUG=-all
# Python's own C runtime in place of Wine's, and no debugger's window for a crash to wait in.
export WINEDLLOVERRIDES="ucrtbase=n,b;winedbg.exe=d"
# Wine lacks the calls with which PyTorch's OpenMP asks about the cores.
export KMP_AFFINITY=disabled

# Before Python 3.13, a Dask cluster on Windows waits for a coarse tick of the clock, and Wine's has none.
if [ ! -e "$folder/python/python.exe" ]; then
    micromamba create --yes --quiet --prefix "$folder/python" --channel conda-forge --platform win-64 python=3.13
fi
rm -f "$folder/python/DLLs/_wmi.pyd"  # Wine 8 cannot serve it

# Unlike pip, uv can choose dependencies for a system other than the one that it runs on.
if [ ! -e "$folder/tools/bin/uv" ]; then
    python3 -m venv "$folder/tools"
    "$folder/tools/bin/pip" install --quiet uv
fi
"$folder/tools/bin/uv" pip install --quiet --python "$folder/tools/bin/python" --python-platform windows \
    --python-version 3.13 --target "$folder/python/Lib/site-packages" --reinstall-package actstore "$project"

# Wheels built with Rust need ProcessPrng, which Wine 8 lacks.
random_library=$WINEPREFIX/drive_c/windows/system32/bcryptprimitives.dll
if [ ! -e "$random_library" ]; then
    wine winecfg -v win10
    x86_64-w64-mingw32-gcc -shared -o "$random_library" -x c - -ladvapi32 <<'C'
#include <windows.h>
BOOLEAN NTAPI SystemFunction036(PVOID buffer, ULONG length);
__declspec(dllexport) BOOL WINAPI ProcessPrng(PBYTE buffer, SIZE_T length) { return SystemFunction036(buffer, length); }
C
fi

# Users run in a virtual environment, whose python.exe is only a launcher. Wine 8 cannot run `python -m venv`.
install -D "$folder/python/Lib/venv/scripts/nt/venvlauncher.exe" "$folder/venv/Scripts/python.exe"
printf 'home = Z:%s\ninclude-system-site-packages = true\n' "${folder//\//\\}\\python" > "$folder/venv/pyvenv.cfg"

# Wine's desktop would inherit the pipes of whichever process first needs it, and that one's parent would wait for ever.
WINEDLLOVERRIDES+=";explorer.exe=d"
# Python under Wine cannot use a Linux terminal or file as its standard streams, but it can use pipes.
true | wine "$folder/venv/Scripts/python.exe" "Z:$project/scripts/check_platform.py" "$@" 2>&1 | cat
