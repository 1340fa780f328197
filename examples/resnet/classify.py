"""Name what a photo shows with ResNet-18, exported from PyTorch as ONNX and compiled by Tenon, and check against PyTorch.

pip install torch onnxscript timm scikit-image
python classify.py photo.jpg --save resnet18.tnm
"""

import argparse
import time
import timeit

import numpy as np
import timm
import torch
from PIL import Image

import tenon


def main() -> None:
    parser = argparse.ArgumentParser(description="Name what a photo shows.")
    parser.add_argument("photo", nargs="?", help="default: scikit-image's picture of a cat")
    parser.add_argument("--model", default="resnet18.a1_in1k", help="timm's name for a classifier of ImageNet")
    parser.add_argument("--save", metavar="FILE", help="keep the module, which runs without PyTorch")
    options = parser.parse_args()

    model = timm.create_model(options.model, pretrained=True).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    pixels = transform(read(options.photo))[None]

    start = time.perf_counter()
    exported = torch.onnx.export(model, (pixels,), input_names=["pixels"], output_names=["logits"], verbose=False)
    middle = time.perf_counter()
    module = tenon.compile(exported.model_proto)
    print(f"Exported in {middle - start:.1f} s, and compiled in {time.perf_counter() - middle:.1f} s: {module}\n")
    if options.save:
        module.save(options.save)

    # PyTorch's tensor goes in as it is, and a NumPy array comes out.
    logits = module.main(pixels)
    best, labels = torch.from_numpy(logits[0]).softmax(0).topk(3), timm.data.ImageNetInfo()
    for probability, index in zip(best.values.tolist(), best.indices.tolist(), strict=True):
        print(f"{probability:6.1%}  {labels.index_to_description(index)}")

    with torch.inference_mode():
        expected = model(pixels).numpy()
        np.testing.assert_allclose(logits, expected, rtol=0, atol=1e-4)
        print(f"\nPyTorch's logits differ by at most {abs(logits - expected).max():.1e}.")
        ours = min(timeit.repeat(lambda: module.main(pixels), number=1, repeat=10))
        theirs = min(timeit.repeat(lambda: model(pixels), number=1, repeat=10))
    print(f"A call takes {ours * 1e3:.1f} ms in Tenon, and {theirs * 1e3:.1f} ms in PyTorch.")


def read(photo: str | None) -> Image.Image:
    if photo:
        return Image.open(photo).convert("RGB")
    from skimage import data

    return Image.fromarray(data.chelsea())


if __name__ == "__main__":
    main()
