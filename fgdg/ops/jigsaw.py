"""JiGen's puzzles: an image cut into 3 x 3 tiles and put together in another order."""

import torch
from torch import Tensor

TILES = 9


def tile_orders(count: int) -> Tensor:
    """(count + 1, 9): the intact order, then each time the candidate furthest from all before, by Hamming distance."""
    candidates = torch.rand(20 * count + 2000, TILES, generator=torch.Generator().manual_seed(0)).argsort(1)
    orders = [torch.arange(TILES)]
    nearest = torch.full((len(candidates),), TILES)
    for _ in range(count):
        nearest = torch.minimum(nearest, (candidates != orders[-1]).sum(1))
        orders.append(candidates[nearest.argmax()])
    return torch.stack(orders)


def shuffle_tiles(images: Tensor, orders: Tensor, grey: Tensor) -> Tensor:
    """Put tile `orders[b, t]` of RGB images (B, 3, H, W) at place t, and take its colour away where `grey[b, t]`.

    Where 3 does not divide a side, its last one or two pixels stay in place.
    """
    height, width = images.shape[2] // 3, images.shape[3] // 3

    def tiles_of(whole: Tensor) -> Tensor:
        """A view (B, 3, 3, channels, height, width)."""
        return whole.unfold(2, height, height).unfold(3, width, width)[:, :, :3, :3].permute(0, 2, 3, 1, 4, 5)

    tiles = tiles_of(images)[torch.arange(len(images), device=images.device)[:, None], orders // 3, orders % 3]
    luma = (tiles * tiles.new_tensor([0.299, 0.587, 0.114])[:, None, None]).sum(2, keepdim=True)
    puzzles = images.clone()
    tiles_of(puzzles).copy_(torch.where(grey[..., None, None, None], luma, tiles).unflatten(1, (3, 3)))
    return puzzles
