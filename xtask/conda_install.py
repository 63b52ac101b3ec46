"""conda_install.py PREFIX [--alone] SPEC...: installs packages from conda-forge, with conda's library.

With --alone, what they depend on is left out.
"""

import asyncio
import sys
import tempfile
from pathlib import Path

from rattler import Gateway, VirtualPackage, install, solve


async def main(prefix: str, *words: str) -> None:
    specs = [word for word in words if word != "--alone"]
    with tempfile.TemporaryDirectory(dir=Path(prefix).parent) as downloads:
        records = await solve(
            ["conda-forge"],
            specs,
            gateway=Gateway(cache_dir=Path(downloads, "index")),
            virtual_packages=VirtualPackage.detect(),
        )
        if "--alone" in words:
            names = {spec.partition("=")[0] for spec in specs}
            records = [record for record in records if record.name.normalized in names]
        await install(records, prefix, cache_dir=Path(downloads, "packages"), show_progress=False)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
