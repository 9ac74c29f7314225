import collections
import copy

from probe import allows, known, unknown


def lists_are_changed_in_place():
    items = alias = [1, 2, 3]
    items.append(4)
    items.extend((5, 6))
    items += [7]
    items.insert(0, 0)
    items[-1] = 70
    items[1:3] = ["a"]
    del items[0], items[-2:-1]
    items.remove(4)
    items.reverse()
    known(items.pop(), items.pop(0), alias, alias.index(3), alias.copy() is alias)
    items.clear()
    known(alias)


def an_unknown_position_may_be_any():
    items = [1, 2, 3]
    items[unknown(1)] = "a"
    allows(items, items[unknown(0)], items[unknown(1) :], items.index(unknown(3)), items.count(1))
    items.insert(unknown(0), None)
    allows(items)
    items.pop(unknown(0))
    items[::2] = [0, 0]
    allows(items)
    numbers = [3, 1, 2]
    numbers.sort()
    allows(numbers)


def sequences_are_sliced_added_and_repeated():
    items = (1, 2, 3)
    known(items[1:], items[::-1], items[-1], items + (4,), 2 * [0], [1] * -1, items[slice(2)], slice(1, 5).stop)
    open_ended = ["a", "b", *unknown([1, 2])]
    known(open_ended[0], open_ended[:2], bool(open_ended))
    allows(open_ended[1:], open_ended[-1], open_ended[3], open_ended[:-1], open_ended * 2, [0] * 1000)
    allows(unknown([1]) + [2], items < (2,))


def sequences_compare_by_kind_and_items():
    known([1, 2] == [1, 2], (1, 2) != (1, 3), [1] == (1,), [1] == [1, 2], [] is [], 2 in (1, 2), 5 not in [1])
    allows([unknown(1)] == [1], 1 in [unknown(1)], 2 in [1, *unknown([2])], {1, 2} == {2, 1}, {"a": 1} == {"a": 1})


def sets_hold_each_item_once():
    names = alias = {"a", "b", "a"}
    names.add("b")
    names |= {"c"}
    known(len(alias), names - {"a"}, names & {"a", "z"}, names.union("d"), names.difference(["a"]), len({int, str, int}))
    allows(len({unknown(1), 1}), names ^ {"a"}, names - unknown({"a"}))
    names.discard("a")
    known("a" in names)


def dicts_keep_their_order():
    table = dict([("a", 1)], b=2) | {"c": 3}
    table |= {**{"d": 4}, "a": 0}
    table.update({"e": 5}, f=6)
    del table["b"]
    known(table.pop("c"), table.pop("z", None), table.setdefault("g", 7), table.setdefault("a", 9), table.popitem())
    known(table, list(table.items())[0], list(table.values()), len(table), table.get("z", 1), "a" in table, "z" in table)
    known(dict.fromkeys("ab"), {(1, 2): "pair"}[1, 2], {int: "class"}[int], list({(1, "a"): 0}), bool({}), bool(table))
    table.clear()
    known(table)


def keys_compare_without_regard_to_order():
    allows({"a": 1, "b": 2}.keys() == {"b": 1, "a": 2}.keys())


def a_key_that_one_way_sets_may_be_absent(flag, other):
    table = {"kept": 1, "dropped": 2}
    if flag:
        table["added"] = 3
        del table["dropped"]
    if other:
        table["kept"] = 5
    allows("added" in table, "dropped" in table, table.get("added"), len(table), "added" in dict(table))
    allows({"added": None, **table}["added"])
    known("kept" in table)
    table["added"] = 4
    known("added" in table)
    maybe = {}
    if flag:
        if other:
            maybe["a"] = 1
    allows(bool(maybe), "a" in maybe)


def an_unknown_key_may_be_any():
    table = {"a": 1, "b": 2}
    allows(table[unknown("a")], unknown("a") in table, table.get(unknown("z")))
    del table[unknown("a")]
    allows("a" in table)
    table[unknown("c")] = 3
    allows("c" in table, len(table), table.popitem())
    allows(dict(unknown({"a": 1})), dict.fromkeys(unknown("ab"), 0), dict((key, 1) for key in unknown("ab")))


def a_loop_makes_many_keys():
    table = {}
    for n in range(unknown(5)):
        table[f"layer{n}"] = n
    allows(len(table), list(table.values()))


def one_of_two_keys_or_dicts(flag):
    allows({"a": 1, "b": "two"}["a" if flag else "b"])
    allows(dict(**(({"a": 1} if flag else None) or {})))
    merged = {}
    merged.update({"a": 1} if flag else [("a", "b")])
    allows(merged)
    either = [1] if flag else (1, 2)
    allows(len(either), either[0], list(either), 2 in either)
    target = [0] if flag else {0: 0}
    target[0] = 5
    allows(target[0])


def the_containers_of_collections():
    groups = collections.defaultdict(list)
    groups["a"].append(1)
    copied = groups.copy()
    copied["b"].append(2)
    queue = collections.deque([1])
    queue.appendleft(0)
    chain = collections.ChainMap({"a": 1}, {"a": 2, "b": 3})
    known(dict(groups), dict(copied), queue.popleft(), chain["a"], chain["b"], dict(collections.OrderedDict(a=1)))


def a_bounded_deque_drops_old_items():
    recent = collections.deque([1], maxlen=2)
    recent.append(2)
    known(len(recent))
    recent.append(3)
    allows(len(recent), recent[0])


def containers_have_their_own_attributes_only():
    known(hasattr([], "__len__"), hasattr((), "append"), hasattr({}, "items"), hasattr([], "items"), hasattr(3, "shape"))
    known(hasattr("a", "__iter__"), hasattr({1}, "index"), hasattr(None, "keys"), hasattr([], "numel"), [].__class__ is list)


def copies_are_shallow_or_deep(flag):
    class Box:
        def size(self):
            return len(self.items)

    box = Box()
    box.items, box.table, box.measure = [1], {"box": box}, box.size
    box.option = [] if flag else None
    shallow, deep = copy.copy(box), copy.deepcopy(box)
    box.items.append(2)
    known(shallow.items, deep.items, deep.table["box"] is deep, deep.measure(), copy.copy([box])[0] is box)
    allows(deep.option)


def distinct_objects_have_distinct_ids():
    first, second = object(), object()
    seen = {id(first)}
    allows(id(first) == id(second), id(second) in seen, id(first) is id(second))
    numbers = range(unknown(3))
    allows([a == b for a in numbers for b in numbers])
