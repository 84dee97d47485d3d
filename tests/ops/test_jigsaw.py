import pytest
import torch
from torchvision.transforms.v2.functional import rgb_to_grayscale

from fgdg.ops.jigsaw import shuffle_tiles, tile_orders


def test_orders_are_permutations_far_apart():
    orders = tile_orders(30)
    assert orders[0].tolist() == list(range(9))
    assert torch.equal(orders.sort(1).values, torch.arange(9).expand(31, 9))
    distances = (orders[:, None] != orders).sum(2).fill_diagonal_(9)
    assert distances.min() >= 6
    assert torch.equal(orders, tile_orders(30))
    assert len(tile_orders(1000).unique(dim=0)) == 1001


@pytest.mark.parametrize("size", [(9, 9), (14, 16), (4, 5)])
def test_equals_moving_each_tile(size):
    images, orders, grey = torch.rand(3, 3, *size), tile_orders(2), torch.rand(3, 9) < 0.3
    height, width = size[0] // 3, size[1] // 3

    def tile(image, number):
        row, column = divmod(int(number), 3)
        return image[:, row * height : (row + 1) * height, column * width : (column + 1) * width]

    expected = images.clone()
    for index in range(3):
        for place in range(9):
            moved = tile(images[index], orders[index, place])
            tile(expected[index], place)[:] = rgb_to_grayscale(moved) if grey[index, place] else moved
    torch.testing.assert_close(shuffle_tiles(images, orders, grey), expected, atol=2e-4, rtol=0)
