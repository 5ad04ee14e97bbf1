# Turns a page of the manual into roff. A table becomes a list, since a terminal is narrow.

function marked_up(text,    link) {
    while (match(text, /\]\([^)]*\)/)) {
        link = substr(text, 1, RSTART - 1)
        text = substr(text, RSTART + RLENGTH)
        match(link, /\[[^[]*$/)
        text = substr(link, 1, RSTART - 1) substr(link, RSTART + 1) text
    }
    text = emphasise(prose(text), "**", "B")
    return text ~ /(^| )\*[a-z][^*]*[a-z]\*/ ? emphasise(text, "*", "I") : text
}

function cells_of(line, cells) {
    gsub(/^\| *| *\|$/, "", line)
    return split(line, cells, / *\| */)
}

# The last cell needs no heading if it is the only one, or the meaning.
function row(    count, cells, i) {
    count = cells_of($0, cells)
    begin(".TP")
    print marked_up(cells[1])
    if (count == 2 || headings[count] ~ /^(Meaning|Counts)$/) {
        if (cells[count] != "")
            print marked_up(cells[count]) "\n.br"
        count--
    }
    for (i = 2; i <= count; i++)
        if (cells[i] != "")
            print marked_up(headings[i] ": " cells[i]) "\n.br"
}

/^```/ { fenced = !fenced; begin(""); next }
fenced { display($0); next }
/^$/ { in_block = 0; next }
/^# / { next }
/^## / { begin(".SH " toupper(literal(substr($0, 4)))); next }
/^### / { begin(".SS " literal(substr($0, 5))); next }
/^    / && (!in_block || in_display) { display(substr($0, 5)); next }
/^\|/ && !in_block++ { cells_of($0, headings); next }
/^\|[-|: ]*$/ { next }
/^\|/ { row(); next }
/^- / { in_block = 1; begin(".IP \\(bu 2"); sub(/^- /, "") }
!in_block++ { begin(".PP") }
{ sub(/^ +/, ""); print marked_up($0) }
