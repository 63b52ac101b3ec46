"""Packs a prefix's files as a wheel: pack_wheel.py TREE NAME-VERSION-TAG.whl SUMMARY LICENCE."""

import base64
import hashlib
import stat
import sys
import zipfile
from pathlib import Path


def pack(tree: Path, wheel: Path, summary: str, licence: str) -> None:
    name, version, tag = wheel.stem.split("-", 2)
    data, info = f"{name}-{version}.data", f"{name}-{version}.dist-info"
    documents = tree / "share/doc" / name
    licences = [*sorted(documents.glob("LICENSE-*")), documents / "THIRD-PARTY"]

    files: dict[str, bytes] = {}
    for path in sorted(path for path in tree.rglob("*") if path.is_file()):
        inside = f"scripts/{path.name}" if path.parent == tree / "bin" else f"data/{path.relative_to(tree)}"
        files[f"{data}/{inside}"] = path.read_bytes()
    files |= {f"{info}/licenses/{path.name}": path.read_bytes() for path in licences}
    metadata = [
        "Metadata-Version: 2.4",
        f"Name: {name}",
        f"Version: {version}",
        f"Summary: {summary}",
        f"License-Expression: {licence}",
        *(f"License-File: {path.name}" for path in licences),
        "Description-Content-Type: text/markdown",
        "",
        (documents / "README.md").read_text(encoding="utf-8"),
    ]
    files[f"{info}/METADATA"] = "\n".join(metadata).encode()
    files[f"{info}/WHEEL"] = (
        f"Wheel-Version: 1.0\nGenerator: xtask\nRoot-Is-Purelib: false\nTag: {tag}\n".encode()
    )
    record = [f"{path},sha256={digest(content)},{len(content)}\n" for path, content in files.items()]
    files[f"{info}/RECORD"] = "".join([*record, f"{info}/RECORD,,\n"]).encode()

    with zipfile.ZipFile(wheel, "w") as archive:
        for member, content in files.items():
            entry = zipfile.ZipInfo(member)
            mode = 0o755 if member.startswith(f"{data}/scripts/") else 0o644
            entry.external_attr = (stat.S_IFREG | mode) << 16
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED)


def digest(content: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()


if __name__ == "__main__":
    pack(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3], sys.argv[4])
