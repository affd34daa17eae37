"""The command's input and output files."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

from anndata import AnnData, read_h5ad

from sccs_ext._exceptions import Refusal


def read(file: Path, *, backed: Literal["r"] | None = None) -> AnnData:
    """Open an h5ad file for reading."""
    if not file.is_file():
        raise Refusal("argument_invalid", f"There is no file {file}. Check its name and its folder.")
    try:
        return read_h5ad(file, backed=backed)
    except Exception as error:  # anndata raises whatever a foreign file happens to cause
        remedy = "Save it again with anndata. For a Seurat object, see “From R” in the manual."
        raise Refusal("argument_invalid", f"{file} cannot be read as an h5ad file: {error}. {remedy}") from None


def check_new(file: Path | None) -> None:
    """Refuse to save over any file, the input above all."""
    if file is not None and file.exists():
        raise Refusal("file_exists", f"{file} exists, and would be lost. Give `save` the name of a new file.")


def write(adata: AnnData, file: Path) -> None:
    """Save the cells. A write that fails leaves no file behind."""
    file.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=file.parent) as folder:
        adata.write_h5ad(Path(folder, "fitted.h5ad"))
        check_new(file)
        Path(folder, "fitted.h5ad").rename(file)
