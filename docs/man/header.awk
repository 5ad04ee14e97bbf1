# Turns a C header into roff: each declaration, and then the comment that was above it.

function describe() {
    begin("")
    if (comment != "")
        print prose(comment)
    comment = ""
}

/^extern "C"/ { started = 1; comment = ""; next }
!started || /^#(if|endif)|^}$/ { next }

/^\/\*/ || in_comment {
    in_comment = !/\*\/$/
    gsub(/^\/\* ?|^ \*\/$|^ \* ?| \*\/$/, "")
    comment = comment (comment == "" || $0 == "" ? "" : " ") $0
    next
}

/^$/ && !in_braces {
    if (in_display)
        begin(comment == "" ? "" : ".IP \"\" 8")
    else if (comment != "")
        begin(comment ~ /\./ ? ".PP" : ".SS")
    describe()
    next
}

/{$/ { in_braces = 1 }
/^}/ { in_braces = 0 }
{ display($0) }
