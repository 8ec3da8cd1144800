"""What the names of columns and files mean. Patterns match a `field_name`."""

import re

from fusionkit.cohort.giveaways import names_an_outcome
from fusionkit.cohort.words import loose_name

_AT_DIAGNOSIS = r"(_at)?(_(initial|pathologic|primary))*(_(diagnosis|dx|diag|surgery|index|baseline|enrol+ment))?"
_STAGED = r"((ajcc|figo|uicc|tnm|path(ologic(al)?)?|clin(ical)?|tumou?r|overall|neoplasm|disease|ann_arbor)_)*"
# All that is taken to be known at diagnosis. Anything else is for the user to enable.
AT_DIAGNOSIS = {
    "age": rf"(patient_|donor_|diagnosis_)?age{_AT_DIAGNOSIS}(_in)?(_(years?|yrs?|y|days))?",
    "sex": r"(patient_|donor_)?(sex|gender)(_at_birth)?",
    "stage": rf"{_STAGED}[pc]?stag(e|ing){_AT_DIAGNOSIS}|neoplasm_disease_stage_american_joint_\w+",
    "grade": r"((neoplasm|tumou?r|histologic|histological|who|fuhrman)_)*grad(e|ing)",
    "gleason": r"gleason(_(score|sum))?",
    "size": r"tumou?r_size(_(mm|cm))?",
    "nodes": r"lymph_nodes_examined_positive|number_of_lymphnodes_positive(_by_he)?|positive_(lymph_)?nodes",
    "smoking": r"smoker|smoking(_(status|history))?",
    "er": r"er(_status)?(_by_ihc|_ihc)?",
    "pr": r"(pr|pgr)(_status)?(_by_ihc|_ihc)?",
    "her2": r"her2(_status)?",
    "cancer type": r"type|cancer_type(_acronym|_abbreviation)?|oncotree_code|project_id",
}
# These stand in for a stage that is not there.
TNM = {letter.upper(): rf"{_STAGED}[pc]?{letter}(_(stage|category))?|{_STAGED}stage_{letter}" for letter in "tnm"}
_LATER = re.compile(
    r"(^|_)(surviv|death|dead|died|deceas|vital|follow|censor|recur|relaps|progress|respon|benefit|outcome|remission"
    r"|treatment|therap|radiation|chemo|adjuvant|cycles|discharge|readmi|last_|lost_|new_tumou?r|days_to|time_to"
    r"|(os|pfs|pfi|dfs|dfi|rfs|dss|dcb|recist|tx|pcr|event|risk|label|target)($|_))"
)
_CLINICAL_FILE = re.compile(r"clinic|phenotype|surviv|demograph|outcome")
_KINDS = {
    "mirna": r"mi_?r(na)?s?|microrna",
    "expression": r"expr\w*|m?rna(_?seq)?|gex|counts?|tpm|fpkm|rsem|transcriptom\w+",
    "cna": r"cn[av]s?|copy_?number|gistic\d?|scna",
    "methylation": r"meth(yl\w*)?",
    "mutation": r"mut(ations?)?|snvs?",
    "protein": r"prot(eins?|eom\w+)?|rppa",
    "pathology": r"path(ology|omics)?|histo\w*|wsi|slides?|morphology",
    "radiology": r"radio(logy|mics)|ct|mri|pet",
}
_GDC_PARTS = r"(demographic|diagnoses|exposures|cases|project|samples|treatments)"


def field_name(column: str) -> str:
    """A `loose_name` without the part of GDC's data model that GDC puts before it and Xena after it."""
    return loose_name(re.sub(rf"^{_GDC_PARTS}\.|\.{_GDC_PARTS}$", "", column))


def may_follow_diagnosis(name: str) -> bool:
    return names_an_outcome(field_name(name)) or bool(_LATER.search(field_name(name)))


def kind_of(name: str) -> str:
    """The kind of data that a file's name suggests, if any."""
    name = loose_name(name)
    if _CLINICAL_FILE.search(name):
        return "clinical"
    return next((kind for kind, pattern in _KINDS.items() if re.search(rf"(^|_)({pattern})($|_)", name)), "")
