from fusionkit_example.strongest import Strongest

from fusionkit.testing import check_operator


def test_contract():
    check_operator(Strongest)
