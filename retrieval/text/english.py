"""English word classes that the stemmer does not know."""

_STOP_WORDS = """
a about above after again against all also am an and another any anything are aren as at be because
been before being below between both but by can cannot could couldn did didn do does doesn doing
don done down during each either else ever every few for from further had hadn has hasn have haven
having he her here hers herself him himself his how however i if in into is isn it its itself just
me might mine more most much must my myself neither no nor not of off on once only onto or other
others ought our ours ourselves out over own per please same shall she should shouldn so some
something such than that the their theirs them themselves then there these they this those though
through thus to too toward towards under until up upon us very via was wasn we were weren what
whatever when whenever where whether which while who whom whose why will with within would wouldn
yet you your yours yourself yourselves
"""
STOP_WORDS = frozenset(_STOP_WORDS.split())

# A question says "did she buy" where the memory says "bought". Forms that are as often another
# word (left, saw, rose, bit, ground) are left out.
_IRREGULAR = """
arise:arose,arisen awake:awoke,awoken become:became begin:began,begun bend:bent bite:bitten
bleed:bled blow:blew,blown break:broke,broken breed:bred bring:brought build:built burn:burnt
buy:bought catch:caught choose:chose,chosen come:came deal:dealt dig:dug draw:drew,drawn
dream:dreamt drink:drank,drunk drive:drove,driven eat:ate,eaten fall:fell,fallen feed:fed feel:felt
fight:fought find:found flee:fled fly:flew,flown forbid:forbade,forbidden forget:forgot,forgotten
forgive:forgave,forgiven freeze:froze,frozen get:got,gotten give:gave,given go:went,gone,goes
grow:grew,grown hang:hung hear:heard hide:hid,hidden hold:held keep:kept know:knew,known lead:led
learn:learnt lend:lent lose:lost make:made mean:meant meet:met overcome:overcame pay:paid
rebuild:rebuilt ride:rode,ridden ring:rang,rung run:ran say:said see:seen seek:sought sell:sold
send:sent shake:shook,shaken shoot:shot show:shown sing:sang,sung sink:sank,sunk sleep:slept
speak:spoke,spoken spend:spent stand:stood steal:stole,stolen strike:struck swim:swam,swum
take:took,taken teach:taught tear:tore,torn tell:told think:thought throw:threw,thrown
undergo:underwent,undergone understand:understood wake:woke,woken wear:wore,worn win:won
withdraw:withdrew,withdrawn write:wrote,written
child:children foot:feet knife:knives man:men mouse:mice shelf:shelves tooth:teeth wife:wives
woman:women
"""
BASE_FORMS = {
    form: base
    for base, forms in (entry.split(":") for entry in _IRREGULAR.split())
    for form in forms.split(",")
}
