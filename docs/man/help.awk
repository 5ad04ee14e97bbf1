# Turns what --help prints into roff. The overview of gpuarbctl must come before its commands.

/^Usage: / {
    part = "summary"
    command = $3 ~ /^[a-z]/ ? $3 : ""
    if (!command)
        next
    if (!commands++)
        begin(".SH COMMANDS")
    begin(".SS \"" literal(substr($0, index($0, $2))) "\"")
    next
}

/^[A-Z][a-z ]*:$/ {
    part = substr($0, 1, length($0) - 1)
    if (!command && part != "Commands")
        begin(".SH " toupper(part))
    next
}

!/^  / || part == "Commands" { next }

part == "summary" {
    if (command)
        print sentence(substr($0, 3))
    next
}

part == "Examples" {
    display(substr($0, 3))
    next
}

# An option or a signal. Those of every command are listed once.
!($0 in common) {
    if (!command)
        common[$0]
    match($0, /^  (-[a-z], )?[^ ]+/)
    name = substr($0, 3, RLENGTH - 2)
    rest = substr($0, RLENGTH + 1)
    value = match(rest, /^ [^ ]+/) ? substr(rest, 1, RLENGTH) : ""
    rest = substr(rest, length(value) + 1)
    sub(/^ +/, "", rest)
    begin(".TP")
    print "\\fB" literal(name) "\\fI" literal(value) "\\fR\n" prose(rest)
}
