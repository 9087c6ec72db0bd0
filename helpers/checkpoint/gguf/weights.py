"""Write a GGUF file's tensors a block of rows at a time, so that none is ever whole in memory."""

import math
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import gguf
import numpy as np
import torch
from gguf import GGMLQuantizationType as Type
from tqdm import tqdm

from helpers.checkpoint.gguf.architecture import EMBEDDINGS, HEAD, GgufTensor
from helpers.checkpoint.tensors import raw_bytes
from helpers.errors import VocabError

_FLOATS = {Type.F32: torch.float32, Type.F16: torch.float16, Type.BF16: torch.bfloat16}
_BLOCK_VALUES = 1 << 18
_MOST_THREADS = 8  # each holds one block


@dataclass(frozen=True)
class _Output:
    name: str
    tensor: GgufTensor
    type: Type

    @property
    def byte_shape(self) -> tuple[int, ...]:
        return gguf.quant_shape_to_byte_shape(self.tensor.stored.shape, self.type)


def write_file(
    writer: gguf.GGUFWriter, path: Path, tensors: dict[str, GgufTensor], kind: str, progress: bool
) -> None:
    """Write the metadata that `writer` has been given, and then `tensors` in the type `kind`."""
    outputs = [_Output(name, t, _type_for(name, t, Type[kind])) for name, t in tensors.items()]
    writer.add_file_type(gguf.LlamaFileType["ALL_F32" if kind == "F32" else f"MOSTLY_{kind}"])
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    sizes = [math.prod(each.byte_shape) for each in outputs]
    for each, size in zip(outputs, sizes, strict=True):
        writer.add_tensor_info(each.name, each.byte_shape, np.dtype(np.uint8), size, each.type)
    try:
        writer.write_header_to_file(path)
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
    finally:
        writer.close()

    # The writer takes only whole tensors, so their data is added here, where the header says.
    bar = tqdm(
        total=sum(sizes), desc="writing", unit="B", unit_scale=True, delay=1, disable=not progress
    )
    end = path.stat().st_size
    with bar, ThreadPoolExecutor(min(_MOST_THREADS, os.process_cpu_count() or 1)) as pool:
        for each, size in zip(outputs, sizes, strict=True):
            start = writer.ggml_pad(end, writer.data_alignment)
            for written in pool.map(partial(_write_block, path, start, each), _blocks(each.tensor)):
                bar.update(written)
            end = start + size
    os.truncate(path, writer.ggml_pad(end, writer.data_alignment))


def _type_for(name: str, tensor: GgufTensor, wanted: Type) -> Type:
    shape = tensor.stored.shape
    if len(shape) == 1:  # llama.cpp reads norms and biases only in fp32
        return Type.F32
    if shape[1] % gguf.GGML_QUANT_SIZES[wanted][0]:  # quantization works on groups of 32 values
        return Type.F16
    # Fewer bits cost the most in the embeddings. docs/benchmarks.md has the measurement.
    return Type.Q8_0 if name in (EMBEDDINGS, HEAD) and wanted not in _FLOATS else wanted


def _blocks(tensor: GgufTensor) -> list[range]:
    """Ranges of rows, each of which holds whole attention heads."""
    rows, *width = tensor.stored.shape
    unit = tensor.head_size or 1
    step = unit * max(1, _BLOCK_VALUES // (unit * math.prod(width)))
    return [range(start, min(rows, start + step)) for start in range(0, rows, step)]


def _write_block(path: Path, start: int, output: _Output, rows: range) -> int:
    values = output.tensor.stored[torch.arange(rows.start, rows.stop)]
    if size := output.tensor.head_size:
        # RoPE rotates a head's coordinates in pairs. transformers pairs i with i + size / 2, and
        # llama.cpp's Llama pairs neighbours.
        values = values.unflatten(0, (-1, 2, size // 2)).transpose(1, 2).flatten(0, 2)
    if output.type in _FLOATS:
        converted = values.to(_FLOATS[output.type])
        if output.type == Type.F16 and values.dtype != torch.float16 and converted.isinf().any():
            raise VocabError(f"{output.name} has values too large for F16; export it as BF16.")
        data = raw_bytes(converted)
    else:
        data = gguf.quantize(values.float().numpy(), output.type).data
    with path.open("r+b") as file:
        file.seek(start + rows.start * data.nbytes // len(rows))
        return file.write(data)
