# Every command and tool of the chaos run: work.sh KIND JOB STEP. Needs bash 5, for its clock.
kind=$1 job=$2 step=$3 id=${4:-$$-$EPOCHREALTIME}

note() { echo "$EPOCHREALTIME $id $WORKER $job $step $kind $1" >>effects.log; }
# Signs of life, five a second. Even a survivor stops after a minute, so that a failed run leaves nothing for long.
live() { for ((beat = 0; beat < $1; beat++)); do note alive; printf %s "$2"; sleep 0.2; done; }
detach() { setsid bash "$0" "$1" "$job" "$step" "$id" & }

case $kind in
    orphan) live 300; exit ;;
    deaf-orphan) trap '' TERM; live 300; exit ;;
    fill) echo "$job" >>filled.log; exec sleep 60 ;;
esac

note start
case $kind in
    quick) sleep 0.05 ;;
    steady) live 25 . ;;
    quiet) live 17 ;;
    daemon) detach orphan; sleep 0.1 ;;
    hang) live 300 ;;
    deaf) detach deaf-orphan; trap '' TERM; live 300 ;;
esac
note end
echo "done $id"
