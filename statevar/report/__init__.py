"""Result presentation: summary sentences, notes, figures and the HTML report."""
