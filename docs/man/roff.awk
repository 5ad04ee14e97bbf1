# What the other scripts share.

function replace(text, from, to,    done, at) {
    for (done = ""; (at = index(text, from)); text = substr(text, at + length(from)))
        done = done substr(text, 1, at - 1) to
    return done text
}

# Text that roff prints as it is.
function literal(text) {
    text = replace(replace(text, "\\", "\\e"), "-", "\\-")
    text = replace(replace(replace(text, "'", "\\(aq"), "~", "\\(ti"), "`", "\\(ga")
    return (text ~ /^\./ ? "\\&" : "") text
}

# Alternate pieces between marks go in a font.
function emphasise(text, mark, font,    pieces, count, done, i) {
    count = split(replace(text, mark, "\001"), pieces, "\001")
    for (i = 1; i <= count; i++)
        done = done (i % 2 ? pieces[i] : "\\f" font pieces[i] "\\fR")
    return done
}

function prose(text) {
    return emphasise(literal(text), "\\(ga", "B")
}

function sentence(text) {
    return prose(toupper(substr(text, 1, 1)) substr(text, 2) (text ~ /\.$/ ? "" : "."))
}

# A display ends at the next call of begin().
function display(line) {
    if (!in_display)
        print ".IP \"\" 4\n.EX"
    in_display = 1
    print literal(line)
}

function begin(request) {
    if (in_display)
        print ".EE"
    in_display = 0
    if (request)
        print request
}

END { begin("") }
