from tests.support import network


def test_103_labels_get_distinct_unused_tokens():
    ids = network(map(str, range(103)), max_length=320).sequence.label_ids
    assert len(set(ids)) == 103 and max(ids) < 999
    assert not {0, 100, 101, 102, 103} & set(ids)
