name: nightly-monitor
description: Scan a nightly channel, gate an upload, or keep a project's pins on the newest night that works.
branding:
  icon: moon
  color: blue

inputs:
  command:
    description: scan, gate or pin
    default: scan
  job:
    description: For pin, which of its two jobs this is. `test` runs packages and writes nothing; `store` does the reverse.
    default: ""
  paths:
    description: For gate, the files or folders to judge, one a line.
    default: dist
  config:
    description: The configuration.
    default: monitor.toml
  branch:
    description: The branch that holds the history and the dashboard. Empty for none.
    default: nightly-monitor
  arguments:
    description: More arguments for the command, parted by spaces. No shell reads them.
    default: ""
  token:
    description: The token for issues and the pull request.
    default: ${{ github.token }}
  python-version:
    description: The Python that runs the monitor.
    default: "3.12"

outputs:
  status:
    description: The command's exit status.
    value: ${{ steps.command.outputs.status }}

# Inputs reach the scripts only as variables.
runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v7
      with:
        python-version: ${{ inputs.python-version }}
        update-environment: false

    - id: plan
      name: Install the monitor, apart from the project
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
        COMMAND: ${{ inputs.command }}
        JOB: ${{ inputs.job }}
        MONITOR_CONFIG: ${{ inputs.config }}
      run: |
        case "$COMMAND $JOB" in
          "scan " | "gate " | "pin test" | "pin store") ;;
          *) echo "::error::command is scan, gate or pin; pin, and only pin, takes job: test or job: store"; exit 2 ;;
        esac
        venv="$RUNNER_TEMP/nightly-monitor"
        programs="$venv/$([ "$RUNNER_OS" = Windows ] && echo Scripts || echo bin)"
        if [ ! -e "$venv/installed" ]; then
          "$PYTHON" -I -m venv --clear "$venv"
          "$programs/python" -I -m pip install --quiet --disable-pip-version-check \
            --constraint "$GITHUB_ACTION_PATH/constraints.txt" "$GITHUB_ACTION_PATH"
          touch "$venv/installed"
        fi
        {
          echo "programs=$programs"
          echo "name=nightly-monitor-$COMMAND-$(git hash-object --stdin <<< "$MONITOR_CONFIG" | cut -c -12)"
          "$programs/python" -I -m monitor.cli.actions
        } >> "$GITHUB_OUTPUT"

    # A job that runs packages can write to any cache, so the job that stores takes none.
    - id: restore
      if: inputs.job != 'store'
      uses: actions/cache/restore@v6
      with:
        path: ${{ steps.plan.outputs.cache }}
        key: ${{ steps.plan.outputs.name }}-${{ runner.os }}-newest
        restore-keys: ${{ steps.plan.outputs.name }}-${{ runner.os }}-

    - name: Make the sandbox possible
      if: >-
        inputs.job != 'store' && runner.os == 'Linux' && runner.environment == 'github-hosted'
        && (steps.plan.outputs.smoke == 'true' || contains(inputs.arguments, '--smoke'))
      shell: bash
      run: |
        command -v bwrap || { sudo apt-get update -qq && sudo apt-get install -y -qq bubblewrap; }
        sudo sysctl --ignore --write kernel.apparmor_restrict_unprivileged_userns=0

    - if: inputs.job == 'store'
      uses: actions/download-artifact@v8
      with:
        name: ${{ steps.plan.outputs.name }}
        path: ${{ runner.temp }}/nightly-monitor-tested

    - id: command
      name: Run the monitor
      shell: bash
      env:
        PROGRAMS: ${{ steps.plan.outputs.programs }}
        COMMAND: ${{ inputs.command }}
        JOB: ${{ inputs.job }}
        PATHS: ${{ inputs.paths }}
        BRANCH: ${{ inputs.branch }}
        ARGUMENTS: ${{ inputs.arguments }}
        MONITOR_CONFIG: ${{ inputs.config }}
        GITHUB_TOKEN: ${{ inputs.command != 'gate' && inputs.job != 'test' && inputs.token || '' }}
      run: |
        MONITOR_FILES=$(mktemp -d "$RUNNER_TEMP/report.XXXXXX")
        export MONITOR_FILES
        read -r -d '' -a more <<< "$ARGUMENTS" || true
        config=()
        if [ "$MONITOR_CONFIG" != monitor.toml ]; then config=(--config "$MONITOR_CONFIG"); fi
        words=("$COMMAND" "${config[@]}" "${more[@]}")
        if [ "$COMMAND" != gate ] && [ -n "$BRANCH" ]; then words+=(--branch "$BRANCH"); fi
        results="$RUNNER_TEMP/nightly-monitor-tested/results.json"
        case "$COMMAND $JOB" in
          "pin test") mkdir -p "$(dirname "$results")"; words+=(--hand-on "$results") ;;
          "pin store") words+=(--tested "$results" --pull-request) ;;
          "gate ") words+=(--); while read -r path; do words+=(${path:+"$path"}); done <<< "$PATHS" ;;
        esac

        # The report quotes packages and indexes, so the runner must take none of its lines as a command.
        resume=$("$PROGRAMS/python" -I -c "import secrets; print(secrets.token_hex())")
        echo "::stop-commands::$resume"
        status=0 receivers=0
        "$PROGRAMS/nightly-monitor" "${words[@]}" 2>&1 || status=$?
        if [ -n "$GITHUB_TOKEN" ] && [ -e "$MONITOR_CONFIG" ]; then
          probed=$("$PROGRAMS/nightly-monitor" alerts test "${config[@]}" 2>&1) || receivers=$?
          if [ "$receivers" = 1 ]; then echo "$probed"; fi
        fi
        printf '\n::%s::\n' "$resume"

        echo "status=$status" >> "$GITHUB_OUTPUT"
        "$PROGRAMS/python" -I -m monitor.cli.actions >> "$GITHUB_OUTPUT"
        if [ ! -e "$MONITOR_FILES/summary.md" ]; then exit "$status"; fi
        cat "$MONITOR_FILES/annotations"
        cat "$MONITOR_FILES/summary.md" >> "$GITHUB_STEP_SUMMARY"
        if [ "$receivers" = 1 ]; then echo "::error::Alerts cannot be delivered; the log says why."; exit 1; fi
        # Of a scan's findings the alerts tell. Its job fails only if the monitor could not do its work.
        if [ "$COMMAND" = gate ] || [ "$status" = 2 ] || [ "$status" -gt 3 ] || [ -e "$MONITOR_FILES/failed" ]; then
          exit "$status"
        fi

    - if: inputs.job == 'test'
      uses: actions/upload-artifact@v7
      with:
        name: ${{ steps.plan.outputs.name }}
        path: ${{ runner.temp }}/nightly-monitor-tested
        if-no-files-found: error
        overwrite: true
        retention-days: 3

    - if: >-
        !cancelled() && inputs.job != 'store' && steps.command.outputs.contents
        && !endsWith(steps.restore.outputs.cache-matched-key, steps.command.outputs.contents)
      uses: actions/cache/save@v6
      with:
        path: ${{ steps.plan.outputs.cache }}
        key: ${{ steps.plan.outputs.name }}-${{ runner.os }}-${{ steps.command.outputs.contents }}

    # A push with the workflow's own token need not start a build. A site from any other branch is left alone.
    - name: Publish the dashboard
      if: >-
        !cancelled() && steps.command.outputs.status != '' && inputs.branch != ''
        && inputs.command != 'gate' && inputs.job != 'test'
      shell: bash
      env:
        BRANCH: ${{ inputs.branch }}
        GH_TOKEN: ${{ github.token }}
      run: |
        pages="repos/$GITHUB_REPOSITORY/pages"
        if [ "$(gh api "$pages" --jq .source.branch 2> /dev/null)" = "$BRANCH" ]; then
          gh api --silent --method POST "$pages/builds" || echo "::warning::GitHub Pages did not start a build."
        else
          echo "::notice::The dashboard is not published. In Settings > Pages, deploy from the monitor's branch."
        fi
