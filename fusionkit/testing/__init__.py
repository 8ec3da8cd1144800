"""The contract checks that every built-in operator passes, for plugin authors to run on their own."""

from fusionkit.testing.contract import ContractError, check_operator
from fusionkit.testing.samples import sample_patients

__all__ = ["ContractError", "check_operator", "sample_patients"]
