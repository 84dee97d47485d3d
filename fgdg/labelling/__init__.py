"""The local page for labelling a site: a thin server over `fgdg.site`, and its static files."""
