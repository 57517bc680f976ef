from playwright.sync_api import expect

from loops.code.repos.models import Candidate
from tests.code.repos.repairing import does, finds, prepare, repair
from tests.code.repos.sample import Repository
from tests.support.browser import sign_in


def test_at_l2_a_verified_candidate_is_read_approved_and_merged(engine, page, operator, tmp_path):
    prepare(engine, repository := Repository(tmp_path / "calc"))
    run = repair(engine, does(), finds('. ./calc.sh; [ "$(add 0 0)" = 0 ]'))
    assert repository.git("rev-list", "--count", "main") == "1"
    sign_in(page, operator)

    with page.expect_response("**/read/"):
        page.goto(run.pauses.get().get_absolute_url())
    expect(page.locator("#diff ins")).to_have_text("+add() { echo $(($1 + $2)); }")
    expect(page.locator("#checks")).to_contain_text("Passed")
    expect(page.locator("#findings")).to_contain_text("Refuted Claim 1")
    page.get_by_role("button", name="Approve and merge").click()
    page.wait_for_url(f"**{run.get_absolute_url()}")

    assert engine.settle(run).output["outcome"] == "merged"
    candidate = Candidate.objects.get()
    assert (candidate.first_read_by, candidate.approved_by) == (operator.username, operator.username)
    assert (repository.git("rev-parse", "main^{tree}"), repository.git("status", "--short")) == (candidate.tree, "")
