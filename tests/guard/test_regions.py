import random

import torch

from runtime_guard._regions import Region


def random_view(chance, base):
    sizes = [chance.randint(0, 3) for _ in range(chance.randint(0, 3))]
    typed = base.view(chance.choice([torch.uint8, torch.int16, torch.int32]))
    return typed.as_strided(sizes, [chance.randint(0, 6) for _ in sizes], chance.randint(0, 8))


def bytes_of(view):
    elements = torch.arange(64).as_strided(view.shape, view.stride(), view.storage_offset())
    width = view.element_size()
    return {element * width + byte for element in elements.flatten().tolist() for byte in range(width)}


def test_overlap_and_cover_agree_with_counting_bytes():
    chance, base = random.Random(0), torch.zeros(256, dtype=torch.uint8)
    for _ in range(2000):
        left, right = random_view(chance, base), random_view(chance, base)
        assert Region.of(left).overlaps(Region.of(right)) == bool(bytes_of(left) & bytes_of(right))
        if Region.of(left).covers(Region.of(right)):
            assert bytes_of(left) >= bytes_of(right)


def test_the_order_and_grouping_of_dimensions_do_not_matter():
    tensor = torch.zeros(2, 3, 4)
    assert Region.of(tensor.permute(2, 0, 1)) == Region.of(tensor.view(-1)) == Region.of(tensor.expand(5, 2, 3, 4))
