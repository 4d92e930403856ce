"""Prints how many tests passed, failed and were skipped, from pytest's JUnit report."""

import sys
from xml.etree import ElementTree


def main(report: str) -> None:
    passed = failed = skipped = 0
    for case in ElementTree.parse(report).iter("testcase"):
        marks = {child.tag for child in case}
        if marks & {"failure", "error"}:
            failed += 1
        elif "skipped" in marks:
            skipped += 1
        else:
            passed += 1
    print(passed, failed, skipped)


if __name__ == "__main__":
    main(sys.argv[1])
