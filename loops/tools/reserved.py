"""The names of the first release's built-in tools, which no tool of the owner's can take.

Never add to this list. An owner may already use any other name, so a later built-in tool gives way to theirs.
"""

_NAMES = """
add_goal ask_user begin_repair calibrate check_base check_candidate check_outline close_cards coding_cli command
count_engagement delete_file edit_file fetch_page file_document find_failing_checks finish_item finish_sweep
gather_for_comparison gather_for_dossier gather_for_profile get_card_brief get_deliveries get_document get_lead
get_market get_note get_run get_sunday_note get_watchlist github_comment github_label github_list github_logs
github_open_pull github_read give_up_on_item judge_failure keep_outline latest_sunday_note leads_to_enrich link_goals
list_agents list_competitors list_files list_leads list_research list_runs merge_candidate news_venues note_goal
notify pick_cards pick_repos propose propose_reading publish_candidate read_feed read_file read_lead_site read_ledger
rebase_candidate recall recent_events record_item_reading record_lead_facts record_narration refresh_dossiers remember
report_item rerun_checks review_calibrations run_card_writer save_document search_files searches_to_try send_briefings
send_mail start_agent submit_card suggest_answers sum_up_round sweep_venue take_failure take_for_triage take_pull
try_findings try_search unread_items venues_to_sweep what_needs_a_person who_asked write_file
"""
RESERVED = frozenset(_NAMES.split())
