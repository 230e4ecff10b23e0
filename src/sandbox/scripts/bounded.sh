# The channel is known, so there is only the script to run.
run_script
