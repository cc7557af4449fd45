troupe_script_tests(models.sh)
