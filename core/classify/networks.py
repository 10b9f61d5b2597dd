"""[A]'s convolutional networks. PyTorch is optional, and is imported only to train or predict."""

from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from annotated_types import Ge, Gt, Le

from segsweep.core.arrays import Array, Doubles, Integers, Pixels
from segsweep.core.errors import InputError
from segsweep.core.segmentation import segment
from segsweep.core.settings import Count, Regions

_IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


@dataclass(frozen=True)
class ResNet:
    """ResNet-18, trained by Adam. `weights` is a hub's model, or a folder with model.safetensors, to start from.

    It sees the `raw` image, the `labels` of [A]'s GA hybrid, or the `cartilage`: the pixels of their brightest class.
    """

    input: Literal["raw", "labels", "cartilage"] = "raw"
    regions: Regions = 5
    size: Annotated[int, Ge(32), Le(1024)] = 224
    epochs: Count = 10
    rate: Annotated[float, Gt(0), Le(1)] = 1e-4
    batch: Annotated[int, Ge(2), Le(4096)] = 16
    weights: str | None = None
    architecture: ClassVar[tuple[str, dict[str, Any]]] = "resnet18", {}

    def __post_init__(self) -> None:
        if not all(map(find_spec, ("torch", "torchvision", "safetensors", "huggingface_hub"))):
            raise InputError(
                f"{self.architecture[0]} needs the extra `cnn`. In segsweep's folder, run `pip install '.[cnn]'`."
            )

    @property
    def view(self) -> tuple[str, int, int]:
        """The settings that `picture` depends on."""
        return self.input, self.regions * (self.input != "raw"), self.size

    def picture(self, pixels: Pixels) -> Pixels:
        from PIL import Image

        if self.input != "raw" and (regions := min(self.regions, len(np.unique(pixels)))) > 1:
            labels = segment(pixels, "ga", regions=regions, encoding="centroids").labels
            pixels = (
                labels * np.uint8(255 // (regions - 1)) if self.input == "labels" else pixels * (labels == labels.max())
            )
        return np.asarray(Image.fromarray(pixels).resize((self.size, self.size), Image.Resampling.BILINEAR))

    def pretrained(self, base: Path) -> dict[str, Array]:
        """Only safetensors are read, because other formats are pickles."""
        from huggingface_hub import hf_hub_download
        from safetensors.numpy import load_file

        if self.weights is None:
            return {}
        path = base / Path(self.weights).expanduser()
        try:
            local = path / "model.safetensors" if path.is_dir() else path
            return load_file(local if path.exists() else hf_hub_download(self.weights, "model.safetensors"))  # type: ignore[no-any-return]
        except Exception as error:
            cause = str(error).partition("\n")[0][:200]
            raise InputError(
                f"cannot load the weights {self.weights}: {cause}. Name a folder with model.safetensors."
            ) from None

    def _network(self, classes: int, state: dict[str, Array]) -> Any:
        import torch
        import torchvision

        network = torchvision.models.get_model(self.architecture[0], num_classes=classes, **self.architecture[1])
        own = network.state_dict()
        fitting = {
            name: torch.tensor(array) for name, array in state.items() if name in own and own[name].shape == array.shape
        }
        if state and any(name not in fitting for name in own if not name.startswith("fc.") and own[name].ndim):
            raise ValueError(f"the weights are not those of torchvision's {self.architecture[0]}")
        network.load_state_dict(fitting, strict=False)
        return network.to("cuda" if torch.cuda.is_available() else "cpu", memory_format=torch.channels_last)

    def _batch(self, network: Any, pictures: Pixels) -> Any:
        import torch

        mean, deviation = np.array(_IMAGENET, np.float32)[..., None, None]
        batch = torch.tensor((pictures[:, None] / np.float32(255) - mean) / deviation)
        return batch.to(next(network.parameters()).device, memory_format=torch.channels_last)

    def fit(
        self, pictures: Pixels, labels: Integers, classes: int, seed: int, start: dict[str, Array]
    ) -> dict[str, Array]:
        import torch

        torch.manual_seed(seed)
        network, rng, curve = self._network(classes, start), np.random.default_rng(seed), []
        optimizer, count = torch.optim.Adam(network.parameters(), self.rate), max(1, len(labels) // self.batch)
        for epoch in range(1, self.epochs + 1):
            losses = []
            for chosen in np.array_split(rng.permutation(len(labels)), count):
                outputs = network(self._batch(network, pictures[chosen]))
                loss = torch.nn.functional.cross_entropy(outputs, torch.tensor(labels[chosen], device=outputs.device))
                optimizer.zero_grad()
                loss.backward()  # type: ignore[no-untyped-call, unused-ignore]
                optimizer.step()
                losses.append(loss.item())
            curve.append((epoch, np.mean(losses)))
        # After few steps the running statistics of batch normalisation lag far behind the weights.
        batches = (
            self._batch(network, pictures[chosen]) for chosen in np.array_split(rng.permutation(len(labels)), count)
        )
        torch.optim.swa_utils.update_bn(batches, network)
        return {name: tensor.cpu().numpy() for name, tensor in network.state_dict().items()} | {
            "curve": np.array(curve)
        }

    def probabilities(self, model: dict[str, Array], pictures: Pixels) -> Doubles:
        import torch

        network = self._network(len(model["fc.bias"]), model).eval()
        with torch.inference_mode():
            parts = [network(self._batch(network, pictures[at : at + 32])) for at in range(0, len(pictures), 32)]
        return np.asarray(torch.cat(parts).double().softmax(dim=1).cpu())


@dataclass(frozen=True)
class GoogLeNet(ResNet):
    """GoogLeNet, without its auxiliary heads, and with the settings of resnet18."""

    architecture: ClassVar[tuple[str, dict[str, Any]]] = "googlenet", {"aux_logits": False, "init_weights": False}
